"""A member's name and addresses."""

from requorum.model.mail import Duty


def member_name(duty: Duty) -> str:
    return duty.member_name or duty.slot


def url(duty: Duty, host: str, port: int) -> str:
    return f"{'http' if duty.tls == 'none' else 'https'}://{host}:{port}"


def peer_url(duty: Duty) -> str:
    return url(duty, duty.host, duty.peer_port)
