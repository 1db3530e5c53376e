package rules

import (
	"slices"
	"strconv"
	"strings"
)

// Builtin returns the twelve rules that a pool starts with.
func Builtin() []Rule {
	return []Rule{
		{"rule-1", "Before you edit, say what you are assuming. When unsure, ask or offer options.", Thinking, true},
		{"rule-2", "Write the least code that does the job: nothing speculative, nothing unrequested.", Thinking, true},
		{"rule-3", "Change only what must change, in the style of the code around it.", Process, true},
		{"rule-4", "Decide how success will be checked, then iterate towards it instead of following a rigid script.", Process, true},
		{"rule-5", "Use a model for judgement. Use plain code for routing, retries and anything deterministic.", Quality, true},
		{
			"rule-6", "Context is scarce: keep checkpoints short and reads targeted, " +
				"but never skip reading or checks that you need.", Quality, true,
		},
		{"rule-7", "When two patterns clash, choose one, say why, and flag the other.", Thinking, true},
		{"rule-8", "Look at the exports, callers and shared helpers before you add code.", Process, true},
		{"rule-9", "A test says why the behaviour matters, and fails when the logic changes.", Quality, true},
		{"rule-10", "After each step note what is done, checked and left. When lost, stop and restate where you are.", Process, true},
		{"rule-11", "The codebase's conventions beat your taste. If you disagree, say so openly.", Style, true},
		{"rule-12", "Never report a skipped check as passed. Show what you are unsure of.", Quality, true},
	}
}

// A Situation is what an agent is in the middle of.
type Situation struct {
	// Method is the type of the step's method, such as "tdd".
	Method string
	// GatePending is set while a request waits for a person.
	GatePending bool
}

// Select returns, in order, the enabled rules that are worth repeating in a situation. They are the built-in rules
// that are relevant to it, and every custom rule.
func Select(all []Rule, s Situation) []Rule {
	wanted := s.builtins()
	return slices.DeleteFunc(slices.Clone(all), func(r Rule) bool {
		n := builtinNumber(r.ID)
		return !r.Enabled || n > 0 && !slices.Contains(wanted, n)
	})
}

// ForBrief returns, in order, the enabled rules for an agent that is given one job in a step with the given method. They
// are every rule that someone wrote or edited, and the few built-in rules that bear on such a job.
func ForBrief(all []Rule, method string) []Rule {
	wanted := map[string][]int{"tdd": {9}, "brainstorm": {7}, "debug": {4}}[method]
	wanted = append(wanted, 2, 3, 12)
	builtin := Builtin()
	return slices.DeleteFunc(slices.Clone(all), func(r Rule) bool {
		n := builtinNumber(r.ID)
		return !r.Enabled || n > 0 && r.Content == builtin[n-1].Content && !slices.Contains(wanted, n)
	})
}

func (s Situation) builtins() []int {
	numbers := map[string][]int{
		"tdd": {9}, "brainstorm": {1, 7}, "debug": {4, 12}, "plan-execute": {4, 10}, "review": {3, 11}, "parallel-agents": {5, 10},
	}[s.Method]
	if s.GatePending {
		numbers = append(numbers, 3, 10)
	}
	if numbers == nil {
		return []int{1, 2, 12}
	}
	return numbers
}

// builtinNumber returns the number of a built-in rule, or 0 for a custom rule.
func builtinNumber(id string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(id, "rule-")) // 0 if it is no number
	if n < 1 || n > 12 || id != "rule-"+strconv.Itoa(n) {
		return 0
	}
	return n
}
