"""The operations of an xslt unit."""

import io

from lxml.builder import ElementMaker

from sidings.api import CONTENT_LIMIT, Context, Exchange, Fault, Message, Provider, Settings, Step, UnitFile, setting
from sidings_components.xslt.stylesheet import Stylesheet, TransformFailed
from sidings_kit.units.xml import UnitXml
from sidings_kit.wsdl.xop import include


class Parameter(Settings):
    name: str = setting("The name of the stylesheet's xsl:param.")
    overridable: bool = setting("A message's property of that name replaces the value.", default=False)
    value: str = setting("Its value, as text.", default="", text=True)


class Parameters(Settings):
    xsl_parameter: tuple[Parameter, ...] = setting("One parameter.", default=())


class XsltSettings(Settings):
    """Transforms each message with an XSLT 1.0 stylesheet."""

    stylesheet: UnitFile = setting("The stylesheet's path in the unit.")
    xsl_parameters: Parameters | None = setting("Values for the stylesheet's parameters.", default=None)
    output_attachment_name: str = setting(
        "The name of the attachment that transformToMtomAttachment makes.", default="xsltOutput"
    )


class Transformer(Provider[XsltSettings]):
    def __init__(self, settings: XsltSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._stylesheet = Stylesheet(UnitXml(context.unit_root, context.unit_name), settings.stylesheet.path)
        self._parameters = settings.xsl_parameters.xsl_parameter if settings.xsl_parameters else ()
        self._make = ElementMaker(namespace=settings.declared.namespace, nsmap={None: settings.declared.namespace})
        self.notices = self._stylesheet.notices

    def handle(self, exchange: Exchange, step: Step) -> None:
        message = exchange.message
        try:
            content, media_type = self._stylesheet.apply(message, self._values(message))
        except TransformFailed as failure:
            raise self._fault(message, str(failure), failure.details) from None
        if exchange.operation == "transformToMtomAttachment":
            step.respond(self._attached(message, content, media_type))
        elif len(content) > CONTENT_LIMIT:
            raise self._fault(
                message, f"The result has {len(content):,} bytes, and content may have {CONTENT_LIMIT:,}."
            )
        else:
            step.respond(message.with_content(content, media_type))

    def _values(self, message: Message) -> dict[str, str]:
        values = {}
        for each in self._parameters:
            given = message.properties if each.overridable else {}
            # HTTP headers become properties in lower case.
            value = given.get(each.name, given.get(each.name.lower()))
            if value is None:
                value = each.value
            values[each.name] = str(value).lower() if isinstance(value, bool) else str(value)
        return values

    def _attached(self, message: Message, content: bytes, media_type: str) -> Message:
        name, make = self.settings.output_attachment_name, self._make
        reply = message.with_xml(make.attachedTransformResponse(make.fileContent(include(name))))
        others = tuple(each for each in message.attachments if each.name != name)
        result = self.context.attach(name, io.BytesIO(content), media_type)
        return Message(reply.content, reply.media_type, reply.properties, reply.environment, (result, *others))

    def _fault(self, message: Message, reason: str, details: str = "") -> Fault:
        fault = self._make.xsltFault(self._make.message(reason))
        if details and details != reason:
            fault.append(self._make.details(details))
        return Fault(
            Message(environment=message.environment).with_xml(fault), f"{self.settings.stylesheet.path.name}: {reason}"
        )
