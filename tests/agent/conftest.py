import pytest

from context_lab.agent import Agent


@pytest.fixture
def create_agent(server):
    """Return a factory of agents that call the scripted server."""
    client = server.openai()

    def create_scripted_agent(*tools, **options):
        arguments = {"instructions": "Be brief.", "model": "gpt-4o", "client": client} | options
        return Agent(tools=tools, **arguments)

    return create_scripted_agent
