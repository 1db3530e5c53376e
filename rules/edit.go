package rules

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// An Op is a kind of [Edit].
type Op string

// The kinds of edit.
const (
	Add    Op = "add"    // needs Content; without an ID it gets rule-custom-<hex>
	Update Op = "update" // changes the fields that are set
	Remove Op = "remove"
	Toggle Op = "toggle" // sets Enabled, or flips it if that is nil
)

// An Edit is one change to the rules.
type Edit struct {
	Op Op
	Override
}

// Errors of an [Edit] that does not fit the list. Any other means bad input.
var (
	ErrNotFound = errors.New("there is no such rule")
	ErrExists   = errors.New("that rule exists already")
)

const (
	maxRules   = 2000
	maxContent = 2000
)

// ApplyGlobal returns the global rules after the edit, and the rule that was edited.
func (e Edit) ApplyGlobal(global []Rule) ([]Rule, Rule, error) {
	change, was, err := e.resolve(global)
	if err != nil {
		return nil, Rule{}, err
	}
	if e.Op == Remove {
		return slices.DeleteFunc(slices.Clone(global), func(r Rule) bool { return r.ID == was.ID }), was, nil
	}
	global = Merge(global, []Override{change})
	return global, global[find(global, change.ID)], nil
}

// ApplyToTask returns a task's overrides after the edit, and the rule that was edited. Removing a global rule
// turns it off for the task.
func (e Edit) ApplyToTask(global []Rule, overrides []Override) ([]Override, Rule, error) {
	change, was, err := e.resolve(Merge(global, overrides))
	if err != nil {
		return nil, Rule{}, err
	}
	same := func(o Override) bool { return o.ID == change.ID }
	if e.Op == Remove {
		if find(global, was.ID) < 0 {
			return slices.DeleteFunc(slices.Clone(overrides), same), was, nil
		}
		change = Override{ID: was.ID, Enabled: new(false)}
	}
	overrides = slices.Clone(overrides)
	if i := slices.IndexFunc(overrides, same); i >= 0 {
		overrides[i] = overrides[i].with(change)
	} else {
		overrides = append(overrides, change)
	}
	merged := Merge(global, overrides)
	return overrides, merged[find(merged, change.ID)], nil
}

func (o Override) with(later Override) Override {
	if later.Content != "" {
		o.Content = later.Content
	}
	if later.Category != "" {
		o.Category = later.Category
	}
	if later.Enabled != nil {
		o.Enabled = later.Enabled
	}
	return o
}

func find(list []Rule, id string) int {
	return slices.IndexFunc(list, func(r Rule) bool { return r.ID == id })
}

// resolve checks the edit against the rules in force, and returns it as an override.
func (e Edit) resolve(inForce []Rule) (change Override, was Rule, err error) {
	if err := e.validate(); err != nil {
		return change, was, err
	}
	change = e.Override
	if change.ID == "" {
		change.ID = fmt.Sprintf("rule-custom-%.4x", sha256.Sum256([]byte(e.Content)))
	}
	i := find(inForce, change.ID)
	switch {
	case e.Op == Add && i >= 0:
		return change, was, fmt.Errorf("rule_id: %s: %w; update it instead", change.ID, ErrExists)
	case e.Op == Add && len(inForce) >= maxRules:
		return change, was, fmt.Errorf("content: there are %d rules already; remove one first", maxRules)
	case e.Op == Add:
		return Override{ID: change.ID, Category: Thinking, Enabled: new(true)}.with(change), was, nil
	case i < 0:
		return change, was, fmt.Errorf("rule_id: %q: %w; list shows the ids", text.Head(change.ID, 80), ErrNotFound)
	case e.Op == Toggle:
		change = Override{ID: change.ID, Enabled: new(!inForce[i].Enabled)}.with(Override{Enabled: e.Enabled})
	}
	return change, inForce[i], nil
}

func (e Edit) validate() error {
	switch {
	case !slices.Contains([]Op{Add, Update, Remove, Toggle}, e.Op):
		return fmt.Errorf("action: %q is not one of add, update, remove, toggle", e.Op)
	case e.Op != Add && e.ID == "":
		return errors.New("rule_id: is required")
	case e.Op == Add && e.ID != "" && !ident.Part(e.ID):
		return errors.New("rule_id: use up to 64 letters, digits, -, _ and single dots")
	case (e.Op == Add || e.Content != "") && text.Blank(e.Content):
		return errors.New("content: must not be empty")
	case len(e.Content) > maxContent:
		return fmt.Errorf("content: %d bytes is over the limit of %d; split the rule", len(e.Content), maxContent)
	case e.Category != "" && !slices.Contains(Categories(), e.Category):
		return fmt.Errorf("category: %q is not one of %s", e.Category, text.List(Categories(), len(Categories())))
	case e.Op == Update && e.Override == Override{ID: e.ID}:
		return errors.New("content: give a content, category or enabled to update")
	}
	return nil
}
