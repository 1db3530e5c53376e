package rules

import (
	"slices"
	"strconv"
	"strings"
)

// A Situation is what an agent is in the middle of.
type Situation struct {
	// Method is the type of the step's method, such as "tdd".
	Method string
	// GatePending is set while a request waits for a person.
	GatePending bool
}

// Select returns the enabled rules worth repeating in a situation, in their
// order: the few built-ins that bear on it, and every custom rule.
func Select(all []Rule, s Situation) []Rule {
	wanted := s.builtins()
	return slices.DeleteFunc(slices.Clone(all), func(r Rule) bool {
		n := builtinNumber(r.ID)
		return !r.Enabled || n > 0 && !slices.Contains(wanted, n)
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

// builtinNumber returns 0 for the id of a custom rule.
func builtinNumber(id string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(id, "rule-")) // 0 if it is no number
	if n < 1 || n > 12 || id != "rule-"+strconv.Itoa(n) {
		return 0
	}
	return n
}
