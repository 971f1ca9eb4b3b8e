<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="binding-component">
    <identification>
      <name>sql</name>
      <description>Runs SQL statements with values from messages, exports rows as files, and polls tables.</description>
    </identification>
    <component-class-name>sidings_components.sql</component-class-name>
    <s:confined/>
    <s:alias>petals-bc-sql</s:alias>
    <s:namespace>urn:sidings:sql</s:namespace>
    <s:namespace>http://petals.ow2.org/components/sql/version-1</s:namespace>
  </component>
</jbi>
