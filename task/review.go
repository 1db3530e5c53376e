package task

import "time"

// A Review is the latest verdict on a step's content.
type Review struct {
	Passed   bool   `json:"passed"`
	Findings string `json:"findings,omitempty"`
	// Fingerprint is the content that was reviewed.
	Fingerprint string    `json:"fingerprint"`
	At          time.Time `json:"at"`
}
