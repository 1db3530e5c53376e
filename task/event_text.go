package task

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// Describe says in one line what happened, for a person to read. The wording may change.
func (e Event) Describe() string {
	line := e.headline()
	if e.By != "" {
		line += ", by " + e.Who()
	}
	if detail := cmp.Or(e.Reason, e.Question); detail != "" {
		line += ": " + detail
	}
	return text.Brief(line, 500)
}

var plainHeadlines = map[EventKind]string{
	EventCreate: "Created", EventPause: "Paused", EventResume: "Resumed", EventComplete: "Completed", EventCancel: "Cancelled",
	EventAmend: "Amended", EventChoice: "Design chosen", EventOptions: "Designs offered", EventDebug: "Debugging",
	EventPlan: "Plan changed", EventSubmit: "The agent reported the step done", EventBranch: "Moved to a branch",
	EventRelate: "Related tasks changed", EventNote: "Note", EventReopen: "Reopened", EventPullRequest: "Pull request",
	EventLost:  "Its base does not have its work",
	EventRules: "Rules changed", EventStart: "Started from its base", EventTake: "Taken by a worker", EventRetry: "Given back to the workers",
}

func (e Event) headline() string {
	switch passed := e.Passed != nil && *e.Passed; e.Kind {
	case EventVerify:
		return e.describeCheck(passed)
	case EventAdvance:
		if e.Outcome == "" { // SagTask records none
			return "Step " + e.FromStep + " closed"
		}
		return fmt.Sprintf("Step %s closed as %s in %.7s", e.FromStep, e.Outcome, e.Commit)
	case EventRequest:
		return "Asked " + e.GateID
	case EventDecision:
		return fmt.Sprintf("%s on %s", e.Verdict, e.GateID)
	case EventReview:
		if passed {
			return "Review passed"
		}
		return "Review asked for changes"
	case EventDispatch:
		return "Subtask " + e.SubtaskID + " handed out"
	case EventSubtaskComplete, EventSubtaskUpdate:
		return "Subtask " + e.SubtaskID + " is " + strings.ReplaceAll(string(e.NewStatus), "_", " ")
	case EventLeaseExpired:
		return "The lease on subtask " + e.SubtaskID + " ran out"
	case EventCommit:
		return fmt.Sprintf("Checkpoint %.7s", e.Commit)
	case EventSync:
		return fmt.Sprintf("Synced with its base at %.7s", e.Commit)
	case EventLand:
		return strings.TrimSuffix(fmt.Sprintf("Landed as %.7s", e.Commit), " as ")
	case EventTakeOver:
		return "Taken over from " + cmp.Or(e.FromHolder, "another machine")
	case EventCallBegin:
		return strings.TrimSuffix(fmt.Sprintf("Call %d began for subtask %s", e.Call, e.SubtaskID), " for subtask ")
	case EventCallEnd:
		return e.describeCallEnd()
	case EventStop:
		return fmt.Sprintf("Stopped (%s)", e.Need)
	case EventRemind:
		return fmt.Sprintf("Still waiting after a day (%s)", e.Need)
	default:
		return cmp.Or(plainHeadlines[e.Kind], string(e.Kind))
	}
}

func (e Event) describeCheck(passed bool) string {
	line := "Check passed"
	if !passed {
		line = fmt.Sprintf("Check failed with status %d", *cmp.Or(e.ExitCode, new(-1)))
	}
	if e.Coverage != nil {
		line += fmt.Sprintf(", coverage %g%%", *e.Coverage)
	}
	return line + ": " + e.Command
}

func (e Event) describeCallEnd() string {
	line := fmt.Sprintf("Call %d ended", e.Call)
	if e.Usage == nil {
		return line
	}
	if e.Usage.Seconds >= 1 {
		line += " after " + (time.Duration(e.Usage.Seconds) * time.Second).String()
	}
	if e.Usage.Tokens > 0 {
		line += fmt.Sprintf(", %d tokens", e.Usage.Tokens)
	}
	if e.Usage.USD > 0 {
		line += fmt.Sprintf(", $%.4g", e.Usage.USD)
	}
	return line
}
