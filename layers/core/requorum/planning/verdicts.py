"""Answering a request, once."""

from requorum.model.ledger import Verdict
from requorum.model.requests import Request
from requorum.planning.draft import Draft

_MOST_KEPT = 200


def unanswered(draft: Draft, *actions: str) -> list[Request]:
    requests = draft.seen.stored.requests
    return [r for r in requests if r.action in actions and r.id not in draft.verdicts]


def accept(draft: Draft, request: Request, message: str) -> None:
    _answer(draft, request, Verdict(at=draft.now, accepted=True, message=message))


def refuse(draft: Draft, request: Request, message: str) -> None:
    _answer(draft, request, Verdict(at=draft.now, accepted=False, message=message))


def _answer(draft: Draft, request: Request, verdict: Verdict) -> None:
    draft.verdicts[request.id] = verdict
    if len(draft.verdicts) > _MOST_KEPT:
        del draft.verdicts[min(draft.verdicts, key=lambda key: draft.verdicts[key].at)]
