// Package rules holds the standing instructions that an agent works under.
//
// A pool has one list of global rules, which starts as [Builtin]. Each task
// lays its own [Override] values over that list; [Merge] gives the rules in
// force, and [Select] the few that matter most at the moment.
package rules

import (
	"cmp"
	"slices"
)

// A Category groups rules for people who read the list.
type Category string

// The categories.
const (
	Thinking Category = "thinking"
	Quality  Category = "quality"
	Process  Category = "process"
	Style    Category = "style"
)

// Categories returns every category.
func Categories() []Category { return []Category{Thinking, Quality, Process, Style} }

// A Rule is one instruction.
type Rule struct {
	ID       string   `json:"id"`
	Content  string   `json:"content"`
	Category Category `json:"category"`
	Enabled  bool     `json:"enabled"`
}

// An Override changes the rule with its ID, or adds one if it has Content.
// Fields left at their zero value change nothing.
type Override struct {
	ID       string   `json:"id"`
	Content  string   `json:"content,omitempty"`
	Category Category `json:"category,omitempty"`
	Enabled  *bool    `json:"enabled,omitempty"`
}

// Merge returns base with the overrides applied. Changed rules keep their
// place and new ones follow, enabled unless they say otherwise. An override
// that has no content and matches no rule is passed over.
func Merge(base []Rule, overrides []Override) []Rule {
	merged := slices.Clone(base)
	index := make(map[string]int, len(base))
	for i, r := range base {
		index[r.ID] = i
	}
	for _, o := range overrides {
		i, known := index[o.ID]
		if !known && o.Content == "" {
			continue
		}
		if !known {
			i = len(merged)
			index[o.ID] = i
			merged = append(merged, Rule{ID: o.ID, Category: Thinking, Enabled: true})
		}
		r := &merged[i]
		r.Content, r.Category = cmp.Or(o.Content, r.Content), cmp.Or(o.Category, r.Category)
		if o.Enabled != nil {
			r.Enabled = *o.Enabled
		}
	}
	return merged
}
