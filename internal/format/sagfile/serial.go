package sagfile

import "bytes"

// Older reports whether a state is one that Longhaul stored before newest, of the
// same task. An edit of newest, by SagTask or by hand, is not older.
func Older(state, newest []byte) bool {
	type version struct {
		CreatedAt Time `json:"created_at"`
		Longhaul  *struct {
			Serial int `json:"serial"`
		} `json:"longhaul"`
	}
	if bytes.Equal(state, newest) {
		return false
	}
	a, aErr := Decode[version](state)
	b, bErr := Decode[version](newest)
	return aErr == nil && bErr == nil && a.Longhaul != nil && b.Longhaul != nil &&
		a.CreatedAt.Equal(b.CreatedAt.Time) && a.Longhaul.Serial < b.Longhaul.Serial
}
