<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="service-engine">
    <identification>
      <name>validation</name>
      <description>Checks JSON or XML against a schema.</description>
    </identification>
    <component-class-name>sidings_components.validation</component-class-name>
    <s:alias>petals-se-validation</s:alias>
    <s:namespace>urn:sidings:validation</s:namespace>
    <s:namespace>http://petals.ow2.org/components/validation/version-1</s:namespace>
    <s:namespace>http://petals.ow2.org/components/validation/version-1.0</s:namespace>
  </component>
</jbi>
