<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="binding-component">
    <identification>
      <name>ftp</name>
      <description>Runs Petals' FTP and SFTP units. For new work, give filetransfer a URL.</description>
    </identification>
    <component-class-name>sidings_components.filetransfer.ftp</component-class-name>
    <s:alias>petals-bc-ftp</s:alias>
    <s:alias>petals-bc-sftp</s:alias>
    <s:namespace>urn:sidings:ftp</s:namespace>
    <s:namespace>http://petals.ow2.org/components/ftp/version-3</s:namespace>
    <s:namespace>http://petals.ow2.org/components/sftp/version-1</s:namespace>
  </component>
</jbi>
