<?xml version="1.0" encoding="UTF-8"?>
<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:c="urn:example:my-component" xmlns:my="urn:example">
  <services binding-component="false">
    <provides interface-name="my:MyComponent" service-name="my:MyComponent" endpoint-name="main">
      <c:path>$Body/order/stamped-at</c:path>
    </provides>
    <!-- The output "out". A caller that waits gets the message as its reply instead. -->
    <consumes interface-name="my:Next" service-name="my:Next"/>
  </services>
</jbi>
