package task

import (
	"bytes"
	"cmp"
	"compress/flate"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"reflect"

	"github.com/longhaul/longhaul/task/spec"
)

// A seal holds a task's definition as Longhaul last stored it, so that an edit
// of the document from outside can be held to the rules for an amendment. It is
// encoded to stay clear of a search and replace, and stops no attacker.
type seal struct {
	Digest string `json:"digest"`
	// Copy is the definition, deflated. Some tasks of earlier formats have none until they are next saved.
	Copy []byte `json:"copy,omitempty"`
}

// sealed is what a seal covers.
type sealed struct {
	spec.Definition
	Policy *Policy `json:"policy,omitempty"`
}

func (t Task) sealedContent() (content []byte, digest string) {
	content, _ = json.Marshal(sealed{Definition: t.definition(), Policy: t.Policy}) // plain values always encode
	return content, fmt.Sprintf("%.12x", sha256.Sum256(content))
}

// reseal returns the seal for t, given the document that it replaces.
func reseal(old document, t Task) seal {
	if ext := old.file.Longhaul; ext != nil && old.sealHolds && ext.Seal.Copy != nil && sameDefinition(old.task, t) {
		return ext.Seal
	}
	content, digest := t.sealedContent()
	var deflated bytes.Buffer
	w, _ := flate.NewWriter(&deflated, flate.BestSpeed) // the level is valid, and a buffer takes any write
	_, _ = w.Write(content)
	_ = w.Close()
	return seal{Digest: digest, Copy: deflated.Bytes()}
}

// sameDefinition is quick, since a transition that leaves the phases alone shares their memory.
func sameDefinition(a, b Task) bool {
	return reflect.DeepEqual(a.Phases, b.Phases) && reflect.DeepEqual(a.Verification, b.Verification) && reflect.DeepEqual(a.Policy, b.Policy)
}

// maxSealed is far above any definition that the limits on input allow.
const maxSealed = 64 << 20

func (s seal) open() (was sealed, ok bool) {
	content := io.LimitReader(flate.NewReader(bytes.NewReader(s.Copy)), maxSealed)
	return was, json.NewDecoder(content).Decode(&was) == nil
}

// checkSeal deals with a definition that has been edited since it was stored.
func (d *document) checkSeal() {
	ext, t := d.file.Longhaul, d.task
	if ext == nil || ext.Seal.Digest == "" {
		return
	}
	_, digest := t.sealedContent()
	d.sealHolds = digest == ext.Seal.Digest
	if d.sealHolds || t.Status.Finished() {
		return
	}
	edited := "the definition of task " + t.ID + " was edited outside Longhaul"
	was, ok := ext.Seal.open()
	if !ok {
		d.editWarnings = append(d.editWarnings, edited+", and is used as it now is")
		return
	}
	var outcome string
	d.task, d.editEvents, outcome = t.judgeEdit(was)
	if outcome != "" {
		d.editWarnings = append(d.editWarnings, edited+outcome)
	}
}

// judgeEdit takes t's definition for an amendment of was. The outcome completes
// a sentence about the edit, and is empty if that stands.
func (t Task) judgeEdit(was sealed) (_ Task, _ []Event, outcome string) {
	edited := t.definition()
	if !reflect.DeepEqual(t.Policy, was.Policy) {
		t.Policy, outcome = was.Policy, "; its policy is as it was, since no edit changes that"
	}
	// Only an audit reads a finished step, and it reports what differs.
	steps, finished := spec.Flatten(t.Phases), map[string]Step{}
	for _, s := range steps[:max(0, t.position(steps))] {
		finished[s.ID] = s.Step
	}
	for _, phase := range was.Phases {
		for i, step := range phase.Steps {
			if now, ok := finished[step.ID]; ok && t.closure(spec.PhaseStep{PhaseID: phase.ID, Step: step}) != nil {
				phase.Steps[i] = now
			}
		}
	}
	before := t
	before.Phases, before.Verification = was.Phases, was.Verification
	a, err := before.compare(edited)
	if asInvalid(spec.ValidatePhases(was.Phases)) == nil {
		err = cmp.Or(asInvalid(spec.ValidatePhases(edited.Phases)), asInvalid(spec.ValidateVerification("verification", edited.Verification)), err)
	}
	switch {
	case err != nil:
		return before, nil, ", which is undone: " + err.Error()
	case len(a.edits.Loosening()) == 0:
		if !before.needsRepair() {
			t.meta.Added = addedSteps(was.Phases, t.Phases, t.meta.Added)
		}
		return t, nil, outcome
	}
	before, events := before.askAmendment(a, t.UpdatedAt, "this was not asked for with amend: the state was edited, perhaps by accident")
	return before, events, fmt.Sprintf("; that asks less of the work, so it waits for a person as %s, and the old definition holds", before.request(RequestAmend).ID)
}
