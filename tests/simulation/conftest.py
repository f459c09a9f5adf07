import logging

import pytest


@pytest.fixture(autouse=True)
def quiet_agents():
    """Their log has no virtual time. A failure prints the world's story instead."""
    logging.disable(logging.WARNING)
    yield
    logging.disable(logging.NOTSET)
