<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="service-engine">
    <identification>
      <name>listener</name>
      <description>Applies SMILA's rules to the records on queues.</description>
    </identification>
    <component-class-name>sidings_components.smila.listener</component-class-name>
    <s:namespace>urn:sidings:listener</s:namespace>
  </component>
</jbi>
