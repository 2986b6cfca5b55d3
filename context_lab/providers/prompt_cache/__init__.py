"""A simulator of providers' prompt caches, based on their documented policies."""

from context_lab.providers.prompt_cache.planner import CachePlan, CachePlanner
from context_lab.providers.prompt_cache.prefix import BlockPrefix
from context_lab.providers.prompt_cache.simulator import CacheUsage, PromptCache

__all__ = ["BlockPrefix", "CachePlan", "CachePlanner", "CacheUsage", "PromptCache"]
