package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

const annotationsField = "metadata.annotations"

// poolAnnotations each turn something off that a pool does by default.
var poolAnnotations = []string{v1alpha1.ConflictCheckAnnotation, v1alpha1.AnnounceAnnotation}

// turnedOff reports whether an annotation is false. If it cannot be read, the warning says what happens instead.
func turnedOff(o *object, key, instead string) bool {
	text, set := o.annotations[key]
	on, err := strconv.ParseBool(tidy(text))
	if set && err != nil {
		o.warn(annotationsField, IgnoredAnnotation, key+" is "+document.Quote(text)+", so "+instead,
			`write "true" or "false"`)
	}
	return err == nil && !on
}

func warnOfMisspeltAnnotations(o *object) {
	for _, key := range slices.Sorted(maps.Keys(o.annotations)) {
		if near := document.Closest(key, poolAnnotations); near != "" && !slices.Contains(poolAnnotations, key) {
			o.warn(annotationsField, IgnoredAnnotation, document.Quote(key)+" is unknown and has no effect",
				fmt.Sprintf("did you mean %q?", near))
		}
	}
}

// dropAdvertisements takes the advertisements off the pools that are not to be announced, which in an install without
// speakers is all of them. One with no spec covers every pool, so covering such a pool is no mistake.
func dropAdvertisements(pools []*Pool, all bool) {
	for _, pool := range pools {
		if pool.AllocationOnly = pool.AllocationOnly || all; pool.AllocationOnly {
			pool.L2, pool.BGP = nil, nil
		}
	}
}
