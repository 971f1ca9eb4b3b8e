<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="binding-component">
    <identification>
      <name>mail</name>
      <description>Takes attachments from a mailbox, and sends mail.</description>
    </identification>
    <component-class-name>sidings_components.mail</component-class-name>
    <s:alias>petals-bc-mail</s:alias>
    <s:namespace>urn:sidings:mail</s:namespace>
    <s:namespace>http://petals.ow2.org/components/mail/version-3</s:namespace>
    <s:namespace>http://petals.ow2.org/components/mail/version-3.0</s:namespace>
  </component>
</jbi>
