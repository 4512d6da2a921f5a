from effects import effect
from tests.endings.records import put


@effect(key="document:{id}")
def delete(id: int) -> None:
    put("deleted a document")
