"""Races three LangChain agents. One wins, one is undone, and one is cancelled in the middle of a call.

With `quiesce up --tools examples.restaurant` running and its two variables set: python -m examples.langchain_race
"""

import asyncio
from typing import Any, Self

import langsmith
from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage

from effects import Branch, Ledger
from effects.integrations.langchain import Gate
from examples import restaurant
from examples.restaurant import notify, reserve_table


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, *tools: Any, **options: Any) -> Self:
        return self


def scripted_model(table: int) -> ScriptedModel:
    reserve = {"name": "reserve_table", "args": {"table": table, "guest": "Ada"}, "id": "1"}
    tell = {"name": "notify", "args": {"guest": "Ada", "text": f"Table {table} is yours"}, "id": "2"}
    calls = [AIMessage("", tool_calls=[call]) for call in (reserve, tell)]
    return ScriptedModel(responses=[*calls, AIMessage(f"I booked table {table}.")])


async def attempt(branch: Branch) -> str:
    model = scripted_model(table=7 + branch.index)
    agent = create_agent(model, tools=[reserve_table, notify], middleware=[Gate()])
    state = await agent.ainvoke({"messages": [{"role": "user", "content": "Book Ada a table."}]})
    await restaurant.slow_call_is_under_way()
    return str(state["messages"][-1].text)


async def main() -> None:
    result = await Ledger().race(attempt, n=3)
    restaurant.show(result)


if __name__ == "__main__":
    langsmith.configure(enabled=False)
    restaurant.open_for_the_day()
    asyncio.run(main())
