<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="service-engine">
    <identification>
      <name>my-component</name>
      <description>Writes the time into each message that passes.</description>
    </identification>
    <!-- The module with the hooks, and where to find it. Wheels may be listed here too. -->
    <component-class-name>sidings_my_component</component-class-name>
    <component-class-path><path-element>.</path-element></component-class-path>
    <!-- A unit's settings for this component are in this namespace. -->
    <s:namespace>urn:example:my-component</s:namespace>
  </component>
</jbi>
