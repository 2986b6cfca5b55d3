"""Decide which conversation a call continues.

`trace_matcher` assigns recorded calls to traces, and tolerates trimmed or summarized histories.
`request_matcher` selects the state for a request that is about to be sent. It requires a common
prefix, because that state holds the text of the earlier messages.
`window_matcher` finds the previous window for a breakpoint, which has no replies to compare.
"""
