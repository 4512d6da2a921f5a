from effects import effect
from tests.endings import tools


@effect(key="document:{id}")
def delete(id: int) -> None:
    tools.put("deleted a document")
