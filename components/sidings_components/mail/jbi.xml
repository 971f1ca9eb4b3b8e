<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="binding-component">
    <identification>
      <name>mail</name>
      <description>Takes attachments from a mailbox, and sends mail.</description>
    </identification>
    <component-class-name>sidings_components.mail</component-class-name>
    <s:namespace>urn:sidings:mail</s:namespace>
  </component>
</jbi>
