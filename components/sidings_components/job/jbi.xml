<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="service-engine">
    <identification>
      <name>job</name>
      <description>Loads files into tables exactly once, or runs a Talend export.</description>
    </identification>
    <component-class-name>sidings_components.job</component-class-name>
    <s:alias>petals-se-talend</s:alias>
    <s:namespace>urn:sidings:job</s:namespace>
    <s:namespace>http://petals.ow2.org/components/talend/version-1</s:namespace>
    <s:parameter>validate-exchange-by-wsdl</s:parameter>
    <s:command name="load">Load one file into a table, or map it, with no node.</s:command>
    <s:command name="new flow">Write a flow that loads files like a sample.</s:command>
    <s:command name="start-afresh">Create again a job's table that is gone for good.</s:command>
    <s:command name="receipts-ddl">Print the SQL that creates the receipts' table.</s:command>
  </component>
</jbi>
