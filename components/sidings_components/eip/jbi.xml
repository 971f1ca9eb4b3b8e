<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="service-engine">
    <identification>
      <name>eip</name>
      <description>Routes, copies, splits and joins messages by the usual integration patterns.</description>
    </identification>
    <component-class-name>sidings_components.eip</component-class-name>
    <s:alias>petals-se-eip</s:alias>
    <s:namespace>urn:sidings:eip</s:namespace>
    <s:namespace>http://petals.ow2.org/components/eip/version-2</s:namespace>
    <s:namespace>http://petals.ow2.org/components/eip/version-2.2</s:namespace>
    <s:namespace>http://petals.ow2.org/components/eip/version-2.3</s:namespace>
    <s:routes/>
    <s:step name="split" sets="test" about="Sends on each part that this path selects.">
      <pattern>splitter</pattern>
      <allow-empty>true</allow-empty>
    </s:step>
    <s:step name="route" sets="test" branches="rejoin" about="Takes the first branch whose `when` is true.">
      <pattern>router</pattern>
    </s:step>
    <s:step name="copy" branches="end" about="Stores a copy for each branch, and one for the next step.">
      <pattern>dispatcher</pattern>
    </s:step>
    <s:step name="once" sets="correlation" about="Drops a message if one with the id at this path came before.">
      <pattern>idempotent-receiver</pattern>
    </s:step>
  </component>
</jbi>
