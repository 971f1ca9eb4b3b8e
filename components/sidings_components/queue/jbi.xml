<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
  <component type="binding-component">
    <identification>
      <name>queue</name>
      <description>Reads and writes queues: embedded, on RabbitMQ, or on a JMS broker over STOMP.</description>
    </identification>
    <component-class-name>sidings_components.queue</component-class-name>
    <s:confined/>
    <s:alias>petals-bc-jms</s:alias>
    <s:namespace>urn:sidings:queue</s:namespace>
    <s:namespace>http://petals.ow2.org/components/jms/version-3</s:namespace>
    <s:namespace>http://petals.ow2.org/components/jms/version-3.0</s:namespace>
    <s:command name="queue">Put messages on a queue, or get them from it.</s:command>
    <s:java-tuning>extensions</s:java-tuning>
  </component>
</jbi>
