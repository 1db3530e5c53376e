package cleantree

import (
	"bytes"
	"context"
	"encoding/gob"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/filestat"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/generated"
)

const recordName = "record"

// A record says what may stay in a tree. One that is missing or out of date is safe, because a file that it does not
// vouch for is deleted.
type record struct {
	// Intact has the state in which Checkout or setup left each file, and that of the original of each included file.
	Intact generated.Files
	// Included names the files that were copied from the user's checkout.
	Included []string

	// Key identifies the setup that made the files in Kept and the empty directories in KeptDirs.
	Key            string
	Kept, KeptDirs []string

	// Attributes is a digest of the .gitattributes files, which decide how the other files are written.
	Attributes string
	// Recent maps each version that was written in the second RecentAt to the ID of its content.
	Recent   map[version]string
	RecentAt int64
}

// A version is all that some caches know about a file besides the second in which it was written.
type version struct {
	Name string
	Size int64
}

func readRecord(slot string) (r record) {
	data, err := os.ReadFile(filepath.Join(slot, recordName))
	if err != nil || gob.NewDecoder(bytes.NewReader(data)).Decode(&r) != nil {
		return record{}
	}
	return r
}

// vouchFor adds the present state of the named files to intact. It returns the latest time at which any has changed.
func (t *Tree) vouchFor(intact generated.Files, names []string) (latest int64) {
	for i, stat := range filestat.All(t.dir, names) {
		intact.Add(names[i], stat)
		latest = max(latest, stat.Changed)
	}
	return latest
}

// save writes the record. latest is the time of the last change to a file that it vouches for.
func (t *Tree) save(ctx context.Context, latest int64) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(t.record); err != nil {
		return err
	}
	return generated.WriteRecord(ctx, t.slot, recordName, data.Bytes(), latest)
}

// notIntact returns those of names that are missing, or no longer as the record has them.
func (t *Tree) notIntact(names []string) (changed []string) {
	for i, stat := range filestat.All(t.dir, names) {
		if !t.record.Intact.Has(names[i], stat) {
			changed = append(changed, names[i])
		}
	}
	return changed
}
