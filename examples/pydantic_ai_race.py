"""Races three Pydantic AI agents. One wins, one is undone, and one is cancelled in the middle of a call.

With `quiesce up --tools examples.restaurant` running and its two variables set: python -m examples.pydantic_ai_race
"""

import asyncio

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from effects import Branch, Ledger
from effects.integrations.pydantic_ai import Gate
from examples import restaurant
from examples.restaurant import notify, reserve_table


def scripted_model(table: int) -> FunctionModel:
    reserve = ToolCallPart("reserve_table", {"table": table, "guest": "Ada"})
    tell = ToolCallPart("notify", {"guest": "Ada", "text": f"Table {table} is yours"})
    responses = (ModelResponse([part]) for part in (reserve, tell, TextPart(f"I booked table {table}.")))
    return FunctionModel(lambda messages, info: next(responses))


async def attempt(branch: Branch) -> str:
    model = scripted_model(table=7 + branch.index)
    agent = Agent(model, tools=[reserve_table, notify], capabilities=[Gate()])
    run = await agent.run("Book Ada a table.")
    await restaurant.slow_call_is_under_way()
    return run.output


async def main() -> None:
    result = await Ledger().race(attempt, n=3)
    restaurant.show(result)


if __name__ == "__main__":
    Agent.instrument_all(False)
    restaurant.open_for_the_day()
    asyncio.run(main())
