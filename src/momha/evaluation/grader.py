"""Scoring an answer, and running tools."""

from momha.evaluation.grading import Grader as Grader
from momha.evaluation.grading import Workshop

GraderResources = Workshop
