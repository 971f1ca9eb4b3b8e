<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="service-engine">
    <identification>
      <name>jq</name>
      <description>Reshapes JSON with a jq program.</description>
    </identification>
    <component-class-name>sidings_components.jq</component-class-name>
    <s:namespace>urn:sidings:jq</s:namespace>
  </component>
</jbi>
