<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="service-engine">
    <identification>
      <name>router</name>
      <description>Routes records by SMILA's rules, and keeps the blackboard.</description>
    </identification>
    <component-class-name>sidings_components.smila.router</component-class-name>
    <s:namespace>urn:sidings:router</s:namespace>
  </component>
</jbi>
