//! The same real samples, stored in every way that people store them.

use gan_refine::data::{Picture, PictureShape, SampleSet};
use ndarray::{ArrayD, Axis};

use crate::{
    command::{assert_same, dcgan},
    support::*,
};

const SHAPE: PictureShape = PictureShape { height: 8, width: 12, channels: 3 };

fn pixels() -> ArrayD<u8> {
    random(1, &[6, 8, 12, 3]).mapv(|value| (128.0 + 90.0 * value) as u8)
}

fn png(pixels: &ArrayD<u8>, index: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let values = pixels.index_axis(Axis(0), index);
    Picture::from_values(values.as_slice().unwrap(), SHAPE, false).unwrap().write_png(&mut bytes).unwrap();
    bytes
}

#[test]
fn every_container_gives_the_same_pictures() {
    let (desk, pixels) = (Desk::new(), pixels());
    let names = ["a/0.png", "a/1.PNG", "a/deep/er/2.Png", "b c/3.JPEG", "b c/4.jpg", "é.png"];
    let mut files: Vec<_> =
        names.iter().enumerate().map(|(index, name)| (name.to_string(), png(&pixels, index))).collect();
    let strays = ["a/._0.png", "__MACOSX/a/x.png", ".ipynb_checkpoints/0.png", "Thumbs.db", "labels.csv"];
    files.extend(strays.map(|name| (name.into(), b"junk".into())));
    files.iter().for_each(|(name, bytes)| desk.write(&format!("folder/{name}"), bytes));
    desk.write("set.ZIP", zip_bytes(&files.into_iter().rev().collect::<Vec<_>>()));

    let planar = pixels.clone().permuted_axes(vec![0, 3, 1, 2]);
    let fortran = String::from_utf8_lossy(&npy_bytes(&pixels.t().to_owned())[..128])
        .replace("False", "True ")
        .replace("3, 12, 8, 6", "6, 8, 12, 3");
    desk.write(
        "fortran.npy",
        [&[0x93], &fortran.as_bytes()[3..], &pixels.t().iter().copied().collect::<Vec<_>>()[..]].concat(),
    );
    desk.write("bytes.npy", npy_bytes(&pixels));
    desk.write("planar.npy", npy_bytes(&planar));
    desk.write("flat.npy", npy_bytes(&planar.to_shape(vec![6, 288]).unwrap().into_owned()));
    desk.write("wide.npy", npy_bytes(&pixels.mapv(i64::from)));
    desk.write("unit.npy", npy_bytes(&pixels.mapv(|level| f64::from(level) / 255.0)));
    desk.write("signed.NPY", npy_bytes(&planar.mapv(|level| f32::from(level) / 127.5 - 1.0)));
    desk.write("only.npz", zip_bytes(&[("whatever.npy".into(), npy_bytes(&pixels))]));
    desk.write(
        "keras.npz",
        zip_bytes(&[("x_test.npy".into(), Vec::new()), ("x_train.npy".into(), npy_bytes(&pixels))]),
    );

    let stores = desk.list("");
    assert_eq!(stores.len(), 11);
    for name in stores {
        let set = SampleSet::open(&desk.path(&name)).unwrap();
        assert_eq!(set.count(), 6, "{name}");
        for (index, expected) in pixels.outer_iter().enumerate() {
            assert_eq!(set.picture(index, Some(SHAPE)).unwrap().pixels().into_dyn(), expected, "{name}");
        }
    }
}

#[test]
fn overshoot_is_not_taken_for_another_range() {
    let (desk, unit) = (Desk::new(), pixels().mapv(|level| f32::from(level) / 255.0));
    let read = |values: ArrayD<f32>| {
        desk.write("set.npy", npy_bytes(&values));
        SampleSet::open(&desk.path("set.npy")).unwrap().picture(0, None)
    };
    let ringing = unit.mapv(|value| {
        if value == 0.0 {
            -0.22
        } else if value == 1.0 {
            1.24
        } else {
            value
        }
    });
    assert_eq!(read(ringing).unwrap(), read(unit.clone()).unwrap());
    assert!(read(unit * 1.3 - 0.3).unwrap_err().to_string().contains("unclear"));
}

#[test]
fn flat_samples_become_pictures_on_request() {
    let desk = Desk::with_models(&perceptron(1, 3, 288), &perceptron(3, 288, 1));
    desk.write("real.npy", npy_bytes(&pixels()));
    desk.fails("PAIR --out out --real real.npy", 2, "--image-shape");
    desk.fails("PAIR --out out --image-shape 3,8,8", 2, "288 values");
    desk.refine("--real real.npy --image-shape 3,8,12 --range -2,2");
    assert_eq!(Picture::decode(&desk.read("out/seed0000.png")).unwrap().shape(), SHAPE);
}

#[test]
fn labels_come_from_an_npz_or_a_dataset_json() {
    let (desk, pixels) = (Desk::new(), pixels());
    let labels = ndarray::array![4i64, 0, 4, 1, 1, 4].into_dyn();
    desk.write(
        "set.npz",
        zip_bytes(&[("images.npy".into(), npy_bytes(&pixels)), ("labels.npy".into(), npy_bytes(&labels))]),
    );
    assert_eq!(SampleSet::open(&desk.path("set.npz")).unwrap().labels().unwrap().unwrap(), [4, 0, 4, 1, 1, 4]);
    let listing = br#"{"labels": [["0/b.png", 7], ["0/a.png", 2]]}"#.to_vec();
    desk.write(
        "set.zip",
        zip_bytes(&[
            ("0/a.png".into(), png(&pixels, 0)),
            ("0/b.png".into(), png(&pixels, 1)),
            ("dataset.json".into(), listing),
        ]),
    );
    assert_eq!(SampleSet::open(&desk.path("set.zip")).unwrap().labels().unwrap().unwrap(), [2, 7]);
}

#[test]
fn labels_come_from_a_folder_for_each_class() {
    let labels = |folders: [&str; 3]| {
        let desk = Desk::new();
        (0..3).for_each(|index| desk.write(&format!("set/{}/{index}.png", folders[index]), png(&pixels(), index)));
        SampleSet::open(&desk.path("set")).unwrap().labels().unwrap()
    };
    assert_eq!(labels(["train/cat", "train/dog", "val/cat"]), Some(vec![0, 1, 0]));
    assert_eq!(labels(["10", "10", "7"]), Some(vec![10, 10, 7]));
    assert_eq!(labels(["00000", "00001", "00002"]), None);
    assert_eq!(labels(["images"; 3]), None);
}

#[test]
fn only_the_generated_class_counts_as_real() {
    let desk = Desk::with_pair(&fixture("exports/conditional-opset15"));
    let (samples, labels) = (random(1, &[300, 5]), ArrayD::from_shape_fn(vec![300], |at| at[0] as i64 / 100));
    desk.write(
        "all.npz",
        zip_bytes(&[("samples.npy".into(), npy_bytes(&samples)), ("labels.npy".into(), npy_bytes(&labels))]),
    );
    desk.write("own.npy", npy_bytes(&samples.slice_axis(Axis(0), (200..).into()).to_owned()));
    assert_same(&desk.refine("--class 2 --real all.npz").z, &desk.refine("--class 2 --real own.npy").z, "class 2");
    desk.fails("PAIR --out x --class 3 --real all.npz", 2, "no samples of class 3");
}

#[test]
fn images_of_other_sizes_and_colours_are_fitted() {
    let wide = ndarray::Array2::from_shape_fn((16, 72), |(_, x)| if (18..54).contains(&x) { 200u8 } else { 0 });
    let shape = PictureShape { height: 16, width: 72, channels: 1 };
    let fitted = Picture::from_values(wide.as_slice().unwrap(), shape, false).unwrap().fit(SHAPE);
    assert_eq!(fitted.pixels(), ndarray::Array3::from_elem((8, 12, 3), 200));
}

#[test]
fn a_reference_stands_in_for_its_samples_and_for_nothing_else() {
    let desk = dcgan();
    desk.succeeds("reference PAIR --real real.npy --out ref.npz");
    for method in ["morph", "paper"] {
        let [saved, read] =
            ["ref.npz", "real.npy"].map(|real| desk.refine(&format!("--method {method} --steps 2 --real {real}")));
        assert_same(&saved.z, &read.z, method);
    }
    desk.fails("PAIR --out x --real ref.npz --range 0,1", 2, "another discriminator, pixel range or class");

    let meta = ndarray::Array1::from(br#"{"format": "refine-reference", "version": 2}"#.to_vec()).into_dyn();
    desk.write("newer.npz", zip_bytes(&[("meta.npy".into(), npy_bytes(&meta))]));
    desk.fails("PAIR --out x --real newer.npz", 2, "Upgrade refine");

    // The same weights, exported another way.
    let other = Desk::with_pair(&fixture("exports/dcgan-dynamo-opset23"));
    other.write("ref.npz", desk.read("ref.npz"));
    other.refine("--real ref.npz --steps 1");
}
