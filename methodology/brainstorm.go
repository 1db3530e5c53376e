package methodology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A BrainstormPhase is a stage of a brainstorm.
type BrainstormPhase string

// The stages of a brainstorm.
const (
	Explore BrainstormPhase = "explore" // nothing is chosen yet
	Select  BrainstormPhase = "select"  // a choice is on record
)

// An Option is one design that a brainstorm offers.
type Option struct {
	Title       string `json:"title"`
	Description string `json:"description,omitempty"`
}

// A Choice is the design that a brainstorm settled on.
type Choice struct {
	// Number counts the options from 1. Zero is a design of the chooser's own.
	Number int `json:"number"`
	Option
}

// String returns "option 2: Two columns", or for option 0 "own design: ...".
func (c Choice) String() string {
	name := fmt.Sprint("option ", c.Number)
	if c.Number == 0 {
		name = "own design"
	}
	return strings.TrimSuffix(name+": "+c.Title, ": ")
}

// BrainstormState holds a brainstorm's options and its choice.
type BrainstormState struct {
	Options []Option `json:"options,omitempty"`
	Choice  *Choice  `json:"choice,omitempty"`
}

// Phase returns the stage.
func (s BrainstormState) Phase() BrainstormPhase {
	if s.Choice == nil {
		return Explore
	}
	return Select
}

// Offer replaces the options. If they differ from the earlier ones, any choice is discarded.
func (s BrainstormState) Offer(options []Option, m Method) (BrainstormState, error) {
	if len(options) < m.MinOptions() || len(options) > maxOptions {
		return s, fmt.Errorf("options: got %d, but this step needs from %d to %d", len(options), m.MinOptions(), maxOptions)
	}
	for i, o := range options {
		if text.Blank(o.Title) {
			return s, fmt.Errorf("options[%d].title: must not be empty", i)
		}
		if slices.ContainsFunc(options[:i], func(earlier Option) bool { return earlier == o }) {
			return s, fmt.Errorf("options[%d]: repeats an earlier option", i)
		}
	}
	if slices.Equal(options, s.Options) {
		return s, nil
	}
	return BrainstormState{Options: slices.Clone(options)}, nil
}

// Choose records a choice, replacing any earlier one. What c leaves empty is
// taken from the option with its number. Options need not have been offered.
func (s BrainstormState) Choose(c Choice) (BrainstormState, error) {
	switch {
	case c.Number < 0:
		return s, errors.New("selected_option: options count from 1, and 0 is a design of your own")
	case c.Number == 0 && text.Blank(c.Title+c.Description):
		return s, errors.New("design_title: a design of the user's own (option 0) needs a title")
	case c.Number > len(s.Options) && len(s.Options) > 0:
		return s, fmt.Errorf("selected_option: there is no option %d; choose from 1 to %d", c.Number, len(s.Options))
	case c.Number > 0 && len(s.Options) > 0:
		offered := s.Options[c.Number-1]
		c.Title, c.Description = cmp.Or(c.Title, offered.Title), cmp.Or(c.Description, offered.Description)
	}
	s.Choice = &c
	return s, nil
}
