<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="binding-component">
    <identification>
      <name>timer</name>
      <description>Sends a message at intervals, or at the times of a cron expression.</description>
    </identification>
    <component-class-name>sidings_components.timer</component-class-name>
    <s:confined/>
    <s:alias>petals-se-quartz</s:alias>
    <s:alias>petals-bc-quartz</s:alias>
    <s:namespace>urn:sidings:timer</s:namespace>
    <s:namespace>http://petals.ow2.org/components/quartz/version-1</s:namespace>
    <s:namespace>http://petals.ow2.org/components/quartz/version-1.0</s:namespace>
  </component>
</jbi>
