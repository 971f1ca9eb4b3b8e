"""The providing side: a message becomes a mail."""

import html
import io

from sidings.api import Attachment, Context, Exchange, Message, Provider, Rejected, Step, local_name, suggestion
from sidings_components.mail import smtp
from sidings_components.mail.addresses import MailAddress, joined
from sidings_components.mail.outgoing import Draft
from sidings_components.mail.petals import addresses_in, requested
from sidings_components.mail.server import MailServer
from sidings_components.mail.settings import MailerSettings


class Mailer(Provider[MailerSettings]):
    # Mail services allow an account only a few connections.
    workers = 2

    def __init__(self, settings: MailerSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._server = MailServer(settings, context)
        self.notices = self._server.notices()
        if not (settings.to or settings.recipient):
            text = 'it mails whomever a request names. Add "to" unless all who can reach it are trusted.'
            self.notices.append(settings.problem("to", text, notice=True))

    def handle(self, exchange: Exchange, step: Step) -> None:
        draft, limit = self._draft(exchange), self.settings.max_size
        if (size := len(draft.text) + sum(each.size for each in draft.attachments)) > limit:
            raise Rejected(f"The mail would have {size:,} bytes, and max-size is {limit:,}.")
        mail = draft.as_bytes(exchange.id, step.now)
        refused = smtp.send(self._server, self.settings.helohost, draft.sender.address, draft.recipients, mail)
        reached = ", ".join(each for each in draft.recipients if each not in refused)
        if refused:
            causes = "; ".join(f"{address}: {cause}" for address, cause in refused.items())
            sequel = f" The mail went to {reached}, who would get it again with a retry." if reached else ""
            raise Rejected(f"{self._server} refused {causes.rstrip('.')}.{sequel}", needs_confirmation=bool(reached))
        step.note(f"mailed to {reached}")

    def _draft(self, exchange: Exchange) -> Draft:
        settings, message = self.settings, exchange.message
        request = requested(message) if settings.is_petals else {}
        if not (sender := settings.from_ or addresses_in(request, "from")):
            raise Rejected('Neither the unit nor the request has a "from".')
        subject = settings.subject.fill(exchange) if settings.subject else self._usual_subject(message)
        if "subject" in request and (exchange.operation == "send" or not settings.subject):
            subject = request["subject"]
        text, content = self._text(exchange, request)
        return Draft(
            sender=sender[0],
            to=self._recipients(exchange, request),
            cc=joined(settings.cc),
            reply_to=settings.reply or addresses_in(request, "reply") or (),
            subject=subject,
            text=text,
            text_type=settings.content_type,
            attachments=content + (() if settings.send_mode == "content-only" else message.attachments),
        )

    def _recipients(self, exchange: Exchange, request: dict[str, str]) -> list[MailAddress]:
        """By the exchange's origin, which the source sets. A property could come from a caller's header."""
        settings, origin = self.settings, exchange.origin
        own = joined(each.address for each in settings.recipient if each.origin == origin) or joined(settings.to)
        if settings.recipient and not own:
            hint = suggestion(origin, [each.origin for each in settings.recipient])
            raise Rejected(f'The origin "{origin}" has no recipient. Add one, or a "to" for all others.{hint}')
        named = addresses_in(request, "to") if exchange.operation == "send" or not own else None
        if own and named and not {each.address.lower() for each in named} <= {each.address.lower() for each in own}:
            raise Rejected(f'The request is for {request["to"][:200]}, and the unit mails only its own "to".')
        if not (named or own):
            raise Rejected('Neither the unit nor the request has a "to".')
        return list(named or own)

    def _text(self, exchange: Exchange, request: dict[str, str]) -> tuple[str, tuple[Attachment, ...]]:
        """Content that is not UTF-8 text is attached."""
        settings, message = self.settings, exchange.message
        if settings.text:
            return settings.text.fill(exchange, str if settings.content_type == "text/plain" else html.escape), ()
        if settings.send_mode == "attachments-only" or _only_lists_attachments(message):
            return "", ()
        try:
            return request["body"] if "body" in request else message.content.decode("utf-8-sig"), ()
        except UnicodeDecodeError:
            name = str(message.environment.get("File/Name", "content"))
            return "", (self.context.attach(name, io.BytesIO(message.content), message.media_type),)

    def _usual_subject(self, message: Message) -> str:
        service = self.context.address.service.rpartition("}")[2]
        return str(message.environment.get("File/Name") or service)


def _only_lists_attachments(message: Message) -> bool:
    """As the content of a file from a folder or a mail does."""
    is_likely = message.attachments and message.is_xml and message.content.startswith(b"<attachments")
    return bool(is_likely) and local_name(message.xml) == "attachments"
