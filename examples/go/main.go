// This program learns a checkerboard, with captured steps whose functions are Go code.
//
//	go run . [-precision f32|bf16|f16]
package main

// #include <keel/keel.h>
import "C"

import (
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand"
)

const (
	steps     = 1500
	batchSize = 128
)

// sample draws points from a board of four squares by four, with the colour of each.
func sample(keel context, random *rand.Rand, count int) (points, colours tensor) {
	places, dark := make([]float32, 0, 2*count), make([]float32, count)
	for i := range dark {
		x, y := 4*random.Float64()-2, 4*random.Float64()-2
		places = append(places, float32(x), float32(y))
		dark[i] = float32(int(math.Floor(x)+math.Floor(y)) & 1)
	}
	return keel.floats(places, count, 2), keel.floats(dark, count, 1)
}

func train(precision string) error {
	keel := newContext(1, precision)
	defer keel.free()

	layers, widths := list(2, 64, 64, 1)
	net := C.keel_mlp(keel.handle, layers, widths)
	var options C.keel_adamw_options
	C.keel_adamw_options_init(&options, C.sizeof_keel_adamw_options)
	options.learning_rate = 0.02
	adam := C.keel_adamw(net, &options)
	C.keel_schedule_cosine(adam, steps, 0)

	learn := keel.newStep(2, func(batch []tensor) tensor {
		loss := C.keel_binary_cross_entropy(C.keel_forward(net, batch[0]), batch[1])
		C.keel_minimize(adam, loss)
		return loss
	})
	defer learn.free()
	score := keel.newStep(2, func(batch []tensor) tensor {
		guesses := C.keel_gt(C.keel_forward(net, batch[0]), C.keel_scalar(keel.handle, 0))
		return C.keel_mean(C.keel_eq(guesses, batch[1]), 0, nil, false)
	})
	defer score.free()

	random := rand.New(rand.NewSource(1))
	var loss, accuracy C.double
	for i := 0; i < steps && keel.err() == nil; i++ {
		keel.scoped(func() { loss = C.keel_item(learn.run(sample(keel, random, batchSize))) })
	}
	keel.scoped(func() { accuracy = C.keel_item(score.run(sample(keel, random, 10000))) })
	if err := keel.err(); err != nil {
		return err
	}
	plans := C.keel_step_describe(learn.handle).plans_made
	fmt.Printf("steps %d\nplans %d\nloss %.4f\naccuracy %.4f\n", steps, plans, loss, accuracy)
	return nil
}

func main() {
	precision := flag.String("precision", "f32", "f32, bf16 or f16")
	flag.Parse()
	log.SetFlags(0)
	if err := train(*precision); err != nil {
		log.Fatal(err)
	}
}
