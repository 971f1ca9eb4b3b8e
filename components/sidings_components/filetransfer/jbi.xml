<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="binding-component">
    <identification>
      <name>filetransfer</name>
      <description>Takes files from folders, and writes, fetches and lists them.</description>
    </identification>
    <component-class-name>sidings_components.filetransfer</component-class-name>
    <s:confined/>
    <s:extends>sidings_folders</s:extends>
    <s:alias>petals-bc-filetransfer</s:alias>
    <s:namespace>urn:sidings:filetransfer</s:namespace>
    <s:namespace>http://petals.ow2.org/components/filetransfer/version-2</s:namespace>
    <s:namespace>http://petals.ow2.org/components/filetransfer/version-2.1</s:namespace>
    <s:namespace>http://petals.ow2.org/components/filetransfer/version-2.2</s:namespace>
    <s:namespace>http://petals.ow2.org/components/filetransfer/version-3</s:namespace>
    <s:namespace>http://petals.ow2.org/components/filetransfer/version-5</s:namespace>
  </component>
</jbi>
