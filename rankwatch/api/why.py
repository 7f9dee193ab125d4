"""A diagnosis in words, for the command and the screen alike."""

from rankwatch.diagnosis.wording import Passage as Passage
from rankwatch.diagnosis.wording import passages as passages
from rankwatch.diagnosis.wording import verdict as verdict
