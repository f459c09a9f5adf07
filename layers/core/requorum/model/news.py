"""What in an agent's report is worth telling at once, and worth acting on."""

from requorum.model import changes
from requorum.model.mail import Report


def news_in(report: Report) -> object:
    """The report without what changes all the time. It is only good for comparing."""
    duties = {
        etcd: duty.but(data=duty.data.but(term=0, index=0)) if duty.running and duty.data else duty
        for etcd, duty in report.duties.items()
    }
    rooms = [d.room and (d.room.is_full, d.room.size, d.room.not_grown) for d in duties.values()]
    backups = [
        d.backup and (d.backup.but(behind_since=None), d.backup.lag(report.at) > changes.PROMISED)
        for d in duties.values()
    ]
    duties = {etcd: duty.but(room=None, backup=None) for etcd, duty in duties.items()}
    return report.but(at=0, duties=duties, clock_error=bool(report.clock_error)), rooms, backups
