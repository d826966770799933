//! A job split among machines gives what one machine does.

use crate::{command::dcgan, support::*};

fn pictures(desk: &Desk, folder: &str) -> Vec<(String, Vec<u8>)> {
    let names = desk.list(folder).into_iter().filter(|name| name.ends_with(".png"));
    names.map(|name| (name.clone(), desk.read(&format!("{folder}/{name}")))).collect()
}

#[test]
fn shards_in_one_folder_give_the_images_of_one_run() {
    let desk = dcgan();
    desk.succeeds("PAIR --steps 0 --seeds 1000-1199 --out real");
    desk.succeeds("calibrate PAIR --real real --step-size 0.2 --pilot 32 --precision low --out field.npz");
    let methods = ["--field field.npz", "--real real --method paper --group 8 --steps 3", "--method dgflow --steps 3"];
    for (index, method) in methods.into_iter().enumerate() {
        let job = format!("PAIR {method} --seeds 40-60,7,0-4");
        desk.succeeds(&format!("{job} --out whole{index}"));
        for shard in index % 2..index % 2 + 3 {
            desk.succeeds(&format!("{job} --out parts{index} --shard {shard}/3 --threads {}", shard + 1));
        }
        assert_eq!(pictures(&desk, &format!("whole{index}")).len(), 27);
        assert!(pictures(&desk, &format!("parts{index}")) == pictures(&desk, &format!("whole{index}")), "{method}");
    }
    assert_eq!(desk.json("parts0/report-2of3.json")["seeds"], "49-57");
    assert_eq!(read_npz(&desk.path("parts0/latents-0of3.npz"), "seeds").len(), 9);
}

#[test]
fn a_shard_may_be_empty_but_not_out_of_range_or_overlap_another() {
    let desk = dcgan();
    assert!(desk.succeeds("PAIR --seeds 0-1 --out out --shard 1/3").contains("no seeds"));
    desk.succeeds("PAIR --seeds 0-1 --out out --shard 2/3");
    desk.fails("PAIR --seeds 0-1 --out out --shard 1/2", 2, "other seeds or shards");
    for shard in ["4/3", "0/0", "2", "a/b"] {
        desk.fails(&format!("PAIR --out out --shard {shard}"), 2, "like 3/8");
    }
}
