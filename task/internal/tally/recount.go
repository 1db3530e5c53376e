package tally

import (
	"encoding/json"
	"iter"

	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/task/metrics"
)

type logLine struct {
	Event     string        `json:"event"`
	PhaseID   sagfile.Text  `json:"phase_id"`
	StepID    sagfile.Text  `json:"step_id"`
	Passed    bool          `json:"passed"`
	Coverage  *float64      `json:"coverage_pct"`
	SubtaskID sagfile.Text  `json:"subtask_id"`
	NewStatus string        `json:"new_status"`
	Usage     metrics.Usage `json:"usage"`
}

// Recount builds the totals from an event log, for a task that SagTask has
// worked on. It passes over lines that it cannot read.
func Recount(log iter.Seq2[[]byte, error]) (Totals, error) {
	type subtask struct {
		Key
		id sagfile.Text
	}
	var totals Totals
	statuses := map[subtask]string{}
	for data, err := range log {
		if err != nil {
			return nil, err
		}
		var line logLine
		if json.Unmarshal(data, &line) != nil {
			continue
		}
		key := Key{PhaseID: string(line.PhaseID), StepID: string(line.StepID)}
		var step *Step
		switch line.Event {
		case "verify_run":
			totals, step = totals.find(key)
			step.addRun(line.Passed, line.Coverage)
		case "agent_end":
			totals, step = totals.find(key)
			step.add(Step{Usage: line.Usage})
		case "subtask_complete":
			totals, _ = totals.find(key)
			statuses[subtask{key, line.SubtaskID}] = line.NewStatus
		}
	}
	for id, status := range statuses {
		_, step := totals.find(id.Key)
		step.Subtasks.Total++
		switch status {
		case "done":
			step.Subtasks.Done++
		case "failed":
			step.Subtasks.Failed++
		}
	}
	return totals, nil
}
