// Package ident recognises the names that may become paths and git refs.
package ident

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxLength = 64

// Task reports whether id is a task id: SagTask's [a-zA-Z0-9][a-zA-Z0-9_-]{0,63}.
func Task(id string) bool {
	return Part(id) && !strings.ContainsFunc(id, func(r rune) bool { return r == '.' || r >= utf8.RuneSelf })
}

// Part reports whether id can name a phase, step, subtask or profile. Beyond
// [Task] it allows letters of any script, and dots where git does.
func Part(id string) bool {
	if id == "" || utf8.RuneCountInString(id) > maxLength || len(id) > 3*maxLength ||
		strings.Contains(id, "..") || strings.HasSuffix(id, ".") || strings.HasSuffix(id, ".lock") {
		return false
	}
	for i, r := range id {
		word := unicode.IsLetter(r) || unicode.IsDigit(r)
		if !word && (i == 0 || !unicode.IsMark(r) && !strings.ContainsRune("._-", r)) {
			return false
		}
	}
	return true
}

// Branch reports whether name is a branch name that git accepts, and that
// neither git nor a shell would take for anything else.
func Branch(name string) bool {
	if name == "HEAD" || strings.HasPrefix(name, "refs/") || len(name) > 4*maxLength {
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		if !Part(part) {
			return false
		}
	}
	return true
}

const scopePrefix = "longhaul.scope."

// Scope returns the name under which a store keeps the task that a profile has selected in one session or project.
// The name is a valid [Part], so that any store can treat it as a profile.
func Scope(kind, profile, name string) string {
	sum := sha256.Sum256([]byte(kind + "\x00" + profile + "\x00" + name))
	return scopePrefix + hex.EncodeToString(sum[:16])
}

// IsScope reports whether a profile's name is of the form that [Scope] returns.
func IsScope(profile string) bool { return strings.HasPrefix(profile, scopePrefix) && Part(profile) }
