<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="service-engine">
    <identification>
      <name>records</name>
      <description>Splits a file into messages, and writes messages as one file.</description>
    </identification>
    <component-class-name>sidings_components.records</component-class-name>
    <s:namespace>urn:sidings:records</s:namespace>
    <s:extends>sidings_formats</s:extends>
  </component>
</jbi>
