package methodology

// Guidance returns one line that tells an agent what to do next under a
// method, given how far the step has come. It is empty for [None].
func (m Method) Guidance(s State) string {
	switch m.Kind() {
	case TDD:
		return s.TDD.Phase("").guidance()
	case Brainstorm:
		return s.Brainstorm.Guidance()
	case Debug:
		return s.Debug.Guidance()
	case PlanExecute:
		return "Plan the step as subtasks. Finish and report each before you start the next."
	case ParallelAgents:
		return "Plan subtasks that touch different files, and give each to its own agent in its own worktree."
	case Review:
		return "Check the work against what was asked, then its quality, and record a verdict."
	default:
		return ""
	}
}

func (p TDDPhase) guidance() string {
	switch p {
	case Red:
		return "Write a test and verify that it fails for the right reason. Then write the least code that passes."
	case Green:
		return "The tests pass. Tidy the code if it needs it, and verify again after any change."
	default:
		return "Improve the structure without changing behaviour, and verify after each change."
	}
}

// Guidance returns one line on what to do next in a brainstorm.
func (s BrainstormState) Guidance() string {
	switch {
	case s.Choice != nil:
		return "Carry out the chosen design. If it proves wrong, go back to the user and record a new choice."
	case len(s.Options) > 0:
		return "Put the options to the user, and record the one that they pick."
	}
	return "Work out designs that really differ, record them as options, and let the user pick. Build nothing yet."
}

// Guidance returns one line on what to do next in debugging.
func (s DebugState) Guidance() string {
	switch s.Phase() {
	case Reproduce:
		return "Find the smallest way to make the fault appear every time. Then record one hypothesis."
	case Diagnose:
		return "Try to disprove the hypothesis. If it falls, record another; if it holds, fix the cause and record the fix."
	default:
		return "Verify the fix and keep the reproduction as a test. If the fault remains, record a new hypothesis."
	}
}
