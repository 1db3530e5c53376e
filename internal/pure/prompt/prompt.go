// Package prompt writes Markdown briefs in which other people's text cannot
// pass for ours.
package prompt

import (
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A Builder collects the sections of a brief. The zero Builder is empty.
type Builder struct{ sections []string }

// Section adds a heading with its paragraphs, unless all of them are empty.
func (b *Builder) Section(heading string, paragraphs ...string) {
	if s := Section(heading, paragraphs...); s != "" {
		b.sections = append(b.sections, s)
	}
}

func (b *Builder) String() string { return strings.Join(b.sections, "\n\n") }

// Section returns a heading with its paragraphs, or "" if all of them are empty.
func Section(heading string, paragraphs ...string) string {
	paragraphs = slices.DeleteFunc(paragraphs, func(p string) bool { return p == "" })
	if len(paragraphs) == 0 {
		return ""
	}
	return "## " + text.Line(heading) + "\n" + strings.Join(paragraphs, "\n")
}

// Quote returns anyone's text as a block quote.
func Quote(s string) string {
	s = strings.TrimSpace(text.Printable(s))
	if s == "" {
		return ""
	}
	return "> " + strings.ReplaceAll(s, "\n", "\n> ")
}

// List returns a bullet of one line for each item.
func List(items ...string) string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = "- " + text.Line(item)
	}
	return strings.Join(lines, "\n")
}

// Code returns s in a fence that nothing in s can close.
func Code(language, s string) string {
	s = strings.TrimRight(text.Printable(s), "\n")
	if s == "" {
		return ""
	}
	fence := "```"
	for strings.Contains(s, fence) {
		fence += fence
	}
	return fence + language + "\n" + s + "\n" + fence
}

// Commands returns shell commands as code.
func Commands(commands []string) string { return Code("sh", strings.Join(commands, "\n")) }

// Span returns one line as inline code.
func Span(s string) string {
	ticks := "`"
	for strings.Contains(s, ticks) {
		ticks += "`"
	}
	if ticks != "`" {
		s = " " + s + " "
	}
	return ticks + s + ticks
}
