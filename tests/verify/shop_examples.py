"""Examples for the demo's tools, kept apart from them."""

from effects.server.demo import tools
from effects.verify import example

EXAMPLES = [
    example(tools.reserve_slot, 7, guest="Ada").watching(tools.look_at_slot, 7),
    example(tools.hold_stock, "lamp", 2),
    example(tools.send_notification, "ada", "Table 7 is yours"),
    example(tools.charge, "A1", 500),
    example(tools.issue_refund, "A1", 500, reason="late"),
]
