package plugin

import (
	"context"
	"fmt"

	"github.com/longhaul/longhaul/internal/sagfile"
	"github.com/longhaul/longhaul/internal/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

func planTools() []tool {
	return []tool{
		define(taskPrefix+"plan", writes, "Split the step into subtasks: your own, or a template. Yours are added to an existing plan.", plan),
		define(taskPrefix+"plan_update", writes, "Set a subtask's status and report on it.", planUpdate),
	}
}

type planInput struct {
	target
	Granularity methodology.Granularity `json:"granularity,omitempty" jsonschema:"Of the template"`
	Subtasks    []subtaskInput          `json:"subtasks,omitempty"`
}

type subtaskInput struct {
	ID        string   `json:"id,omitempty"`
	Title     string   `json:"title"`
	Context   string   `json:"context,omitempty"`
	DependsOn []string `json:"depends_on,omitempty"`
}

type planResult struct {
	about
	StepID   string          `json:"step_id"`
	File     string          `json:"plan_file"`
	Total    int             `json:"total_subtasks"`
	Subtasks []subtaskStatus `json:"subtasks"`
	Message  string          `json:"message"`
}

type subtaskStatus struct {
	ID     string             `json:"id"`
	Title  string             `json:"title"`
	Status task.SubtaskStatus `json:"status"`
}

func subtaskStatuses(t task.Task) []subtaskStatus {
	return each(t.Work.Plan.All(), func(s task.Subtask) subtaskStatus { return subtaskStatus{s.ID, s.Title, s.Status} })
}

func plan(ctx context.Context, x *exchange, in planInput) (planResult, error) {
	err := x.saw(x.tasks.Plan(ctx, task.PlanRequest{
		TaskID: in.TaskID, Granularity: in.Granularity,
		Subtasks: each(in.Subtasks, func(s subtaskInput) task.Subtask {
			return task.Subtask{ID: s.ID, Title: s.Title, Context: s.Context, DependsOn: s.DependsOn}
		}),
	}))
	subtasks, step := subtaskStatuses(x.task), x.task.StepID
	return planResult{x.about(), step, sagfile.PlanName(step), len(subtasks), subtasks,
		fmt.Sprintf("Step %s has %s. It closes once each is done or skipped.", step, text.Count(len(subtasks), "subtask"))}, err
}

type planUpdateInput struct {
	target
	SubtaskID string             `json:"subtask_id"`
	Status    task.SubtaskStatus `json:"status"`
	Context   string             `json:"context,omitempty" jsonschema:"What was done, or why it failed"`
}

type planUpdateResult struct {
	about
	SubtaskID string             `json:"subtask_id"`
	Status    task.SubtaskStatus `json:"status"`
	Progress  planProgress       `json:"progress"`
	Message   string             `json:"message"`
}

type planProgress struct {
	Total      int `json:"total"`
	Completed  int `json:"completed"`
	InProgress int `json:"in_progress"`
	Failed     int `json:"failed"`
	Skipped    int `json:"skipped"`
}

func planUpdate(ctx context.Context, x *exchange, in planUpdateInput) (planUpdateResult, error) {
	err := x.saw(x.tasks.UpdateSubtask(ctx, task.UpdateSubtaskRequest{TaskID: in.TaskID, SubtaskID: in.SubtaskID, Status: in.Status, Report: in.Context}))
	p := x.task.Work.Plan
	progress := planProgress{len(p.All()), p.Count(task.SubtaskDone), p.Count(task.SubtaskInProgress), p.Count(task.SubtaskFailed), p.Count(task.SubtaskSkipped)}
	return planUpdateResult{x.about(), in.SubtaskID, in.Status, progress,
		fmt.Sprintf("Subtask %s is %s; %d of %d are done.", in.SubtaskID, in.Status, progress.Completed, progress.Total)}, err
}
