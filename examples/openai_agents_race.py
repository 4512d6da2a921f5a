"""Races three OpenAI Agents SDK agents. One wins, one is undone, and one is cancelled in the middle of a call.

With `quiesce up --tools examples.restaurant` running and its two variables set: python -m examples.openai_agents_race
"""

import asyncio

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from effects import Branch, Ledger
from effects.integrations.openai_agents import protect
from examples import restaurant
from examples.restaurant import notify, reserve_table


def scripted_model(table: int) -> ScriptedModel:
    reserve = function_call("reserve_table", {"table": table, "guest": "Ada"}, call_id="1")
    tell = function_call("notify", {"guest": "Ada", "text": f"Table {table} is yours"}, call_id="2")
    return ScriptedModel([[reserve], [tell], [assistant_message(f"I booked table {table}.")]])


async def attempt(branch: Branch) -> str:
    model = scripted_model(table=7 + branch.index)
    agent = protect(Agent("host", model=model, tools=[function_tool(reserve_table), function_tool(notify)]))
    run = await Runner.run(agent, "Book Ada a table.")
    await restaurant.slow_call_is_under_way()
    return str(run.final_output)


async def main() -> None:
    result = await Ledger().race(attempt, n=3)
    restaurant.show(result)


if __name__ == "__main__":
    set_tracing_disabled(True)
    restaurant.open_for_the_day()
    asyncio.run(main())
