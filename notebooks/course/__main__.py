"""Record stories again on the embedded model: run `python -m course [STORY ...]` in notebooks/."""

import sys

from .story_recordings import RECORDINGS_DIRECTORY, recording, update_recording

shipped_stories = sorted(path.name.split(".")[0] for path in RECORDINGS_DIRECTORY.glob("*.json.gz"))
for story in sys.argv[1:] or shipped_stories:
    update_recording(story)
    print(story, recording(story))
