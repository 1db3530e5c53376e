package webhook

import (
	"context"
	"fmt"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// The events that [TaskEvents] sends.
const (
	EventGatePending   = "gate_pending"
	EventTaskCompleted = "task_completed"
)

// TaskEvents returns a function for [task.Options.OnEvent] that posts a notice
// when a request waits for a person, and when a task is completed.
func TaskEvents(outbox *bridge.Outbox) func(context.Context, task.Event) {
	return func(_ context.Context, e task.Event) {
		switch e.Kind {
		case task.EventRequest:
			outbox.Post(bridge.Notice{Event: EventGatePending, At: e.At, Detail: text.Line(fmt.Sprintf("Task %s waits for you at %s: %s", e.TaskID, e.GateID, e.Question))})
		case task.EventComplete:
			outbox.Post(bridge.Notice{Event: EventTaskCompleted, At: e.At, Detail: "Task " + e.TaskID + " is completed."})
		default:
		}
	}
}
