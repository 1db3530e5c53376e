// Package plan splits a step into subtasks. It says which of them are ready, and whose claim on one still holds.
package plan
