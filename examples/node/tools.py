"""Tells workers where the Node example's tools are. It is all the Python that a team in another language writes."""

import os

from effects.integrations.http import http_tool

URL = f"http://127.0.0.1:{os.environ.get('TOOLS_PORT', '8100')}/"
SECRET = os.environ["TOOLS_SECRET"]

reserve = http_tool("reserve", key="table:{table}", call=URL, check=URL, undo=URL, secret=SECRET, allow_private=True)
notify = http_tool("notify", key="inbox:{guest}", call=URL, secret=SECRET, allow_private=True)
